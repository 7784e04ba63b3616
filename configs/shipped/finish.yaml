# The shipped model's second stage, which leans on people's labels. Run it --from the first stage's model.
steps: 900
seed: 1
batch_size: 16
crop_px: 256
learning_rate: 0.0007
augmentation: wide
lesion_threshold: 0.4
brown_leaves_are_dead: true
data:
  - {labels: work/field-and-grape.json, photos: data, share: 53}
  - {labels: data/coffee/train.json, share: 25}
  - {labels: work/taught.json, photos: data, share: 10}
  - {labels: work/composed.json, share: 12}
# Scored at the end, and never learned from.
val:
  - {labels: data/field/val.json}
  - {labels: data/field/val-with-leaves.json}
  - {labels: data/coffee/val.json}
