# The shipped model's first stage. README.md beside this file says how `data` and `work` come to be.
steps: 6512
seed: 0
data:
  - {labels: work/field-and-grape.json, photos: data, share: 40}
  - {labels: data/coffee/train.json, share: 16}
  - {labels: data/soybean-rust/train.json, share: 1}
  - {labels: work/taught.json, photos: data, share: 13}
  - {labels: work/taught-leaves.json, photos: data, share: 2}
  - {labels: work/taught-lesions.json, photos: data, share: 3}
  - {labels: work/composed.json, share: 25}
# Scored at the end, and never learned from.
val:
  - {labels: data/field/val.json}
  - {labels: data/field/val-with-leaves.json}
  - {labels: data/coffee/val.json}
