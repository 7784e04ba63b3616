# A heavier recipe, for a GPU. Use it as: lesionkit train labels.json --config configs/yolo-seg.yaml
arch: yolo-seg
design: {encoder: yolo11m, photo_span_px: 640} # Ultralytics' weights, from Hugging Face or --weights
minutes: 30
batch_size: 16
crop_px: 512
optimiser: adamw
learning_rate: 0.0005
