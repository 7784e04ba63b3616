# A heavier recipe, for a GPU. Use it as: lesionkit train FOLDERS --config configs/classifier.yaml
# docs/name-the-disease.md lists every setting.
arch: classifier
frozen: false
design:
  encoder: vit_small_patch14_dinov2.lvd142m
  side_px: 336
minutes: 10
batch_size: 32
