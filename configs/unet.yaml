# Every training setting, at its default. Use it as: lesionkit train labels.json --config configs/unet.yaml

# Files may be listed here in place of the command line. Paths are relative to the folder that the command runs in.
# data:
#   - labels: rust/labels.json
#     photos: rust/images          # default: beside the labels
#     share: 2                     # of the crops, against the other files; default: its number of photos
#     lesion_classes: [rust]
#     leaf_classes: [blade]
# val:
#   - labels: rust/val.json

design: # ignored with --from, which keeps its model's design
  encoder: mobilenetv4_conv_small.e2400_r224_in1k # a timm model with features at five scales
  decoder_channels: [96, 48, 24, 16]
  overview_span_px: 256 # the photo is seen with this squared as its area, to find leaves
  leaf_span_px: 340 # the largest leaf is seen with this squared as its area; raise it for tiny lesions
pretrained: true

minutes: 15 # 2 with --from
steps: null
seed: 0
batch_size: 16 # 6 with --from
crop_px: 256 # 192 with --from
learning_rate: 0.003 # 0.001 with --from
augmentation: wide # narrow with --from: less change of scale and colour
lesion_threshold: 0.5 # with --from, the one that best fits the training photos
brown_leaves_are_dead: false # true counts all the brown as lesion on a leaf that is 70% brown; not for red varieties
val_share: 0.2 # kept back when there is no val
checkpoint_seconds: 60
