# The settings of the steps that train. README.md beside this file says how the label files come to be.
crop_px: 288
teacher: {steps: 1250, batch_size: 64, learning_rate: 0.0015}
student: {steps: 13000, batch_size: 96, learning_rate: 0.004}
reading: # the card's settings
  lesion_threshold: 0.45
  min_lesion_score: 0.64
  overview_weight: 0.25
  redness_logits: 2.5
  green_is_healthy: true
val: [field/val.json, field/val-with-leaves.json, coffee/val.json] # scored at the end, and never learned from

# Each source is a label file, a pattern of photos with no labels, or the composed photos.
# Its shares of the crops are the teacher's, then the student's.
shares:
  work/field.json: [42, 27]
  work/grape.json: [2, 2]
  data/coffee/train.json: [13, 12]
  data/soybean-rust/train.json: [1, 1]
  work/healthy.json: [6, 6]
  work/healthy-without-outlines.json: [2, 2]
  work/mosaic.json: [2, 2]
  work/outlined.json: [5, 11]
  data/maize-onion-tomato/train/maize_[!h]*/*.jpg: [0, 2]
  data/maize-onion-tomato/train/maize_helminthosporiosis/*.jpg: [0, 1]
  data/sugarcane/train/r*/*.jpg: [0, 2]
  data/strawberry/train/*leaf*[048].jpg: [0, 3]
  work/composed: [27, 29]
