"""Training U-Net and SegNet, and adapting them to masks or ratings."""
