# A heavier recipe, for a GPU. Use it as: lesionkit train labels.json --config configs/unet.yaml
# What it leaves unsaid follows from the data. docs/train-a-model.md lists every setting.
arch: unet
design:
  encoder: resnet50.a1_in1k
  decoder_channels: [256, 128, 64, 32]
minutes: 30
batch_size: 16
crop_px: 384
optimiser: muon
learning_rate: 0.001
