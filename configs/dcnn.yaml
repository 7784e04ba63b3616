# The published network with all five of its augmentations. Use it as: lesionkit train FOLDERS --config configs/dcnn.yaml
# docs/name-the-disease.md lists every setting.
arch: dcnn
design:
  stages: 5
augment: [position, colour, pca, style, gan]
minutes: 30
batch_size: 32
optimiser: adam
dropout: 0.2
