# A heavier recipe, for a GPU. Use it as: lesionkit train FOLDERS --config configs/classifier.yaml
# docs/name-the-disease.md lists every setting.
arch: classifier
frozen: false
design:
  encoder: dinov2-small
  side_px: 336
minutes: 10
batch_size: 32
