# A heavier recipe, for a GPU. Use it as: lesionkit train labels.json --config configs/faster-rcnn.yaml
# What it leaves unsaid follows from the data. docs/train-a-model.md lists every setting.
arch: faster-rcnn
design:
  encoder: resnet50.a1_in1k
  head_channels: 192
minutes: 30
batch_size: 16
crop_px: 384
learning_rate: 0.001
