# A heavier recipe, for a GPU. Use it as: lesionkit train labels.json --config configs/detectron2-faster-rcnn.yaml
arch: faster-rcnn
backend: detectron2
design: {encoder: resnet50.a1_in1k, photo_span_px: 640, head_channels: 256}
minutes: 30
batch_size: 16
crop_px: 512
learning_rate: 0.001
