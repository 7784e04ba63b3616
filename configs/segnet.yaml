# A heavier recipe, for a GPU. Use it as: lesionkit train labels.json --config configs/segnet.yaml
# What it leaves unsaid follows from the data. docs/train-a-model.md lists every setting.
arch: segnet
design:
  encoder: vgg16_bn.tv_in1k # the paper's, which pools by itself
  decoder_channels: [512, 256, 128, 64]
minutes: 30
batch_size: 16
crop_px: 384
learning_rate: 0.001
