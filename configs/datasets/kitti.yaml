title: KITTI
description: street videos of cars; predicted visible masks and sparse amodal labels
licence: KITTI is CC BY-NC-SA 3.0; none found for the labels
downloads:
  - what: frames, tracks and flow, from the SaVos authors
    url: https://dgl-data.s3.us-west-2.amazonaws.com/dataset/SaVos_release/KINS_Video_Car/KINS_Video_Car.zip
    gives:
      - KINS_Video_Car/car_data/train_data.pkl
      - KINS_Video_Car/car_data/val_data.pkl
      - KINS_Video_Car/car_data/test_data.pkl
      - KINS_Video_Car/Kitti/raw_video
      - KINS_Video_Car/Kitti/Kitti_flow
  - what: amodal labels and calibration, from the EoRaS authors
    url: https://data.dgl.ai/dataset/EoRas/EoRaSMissing.zip
    gives:
      - KINS_Video_Car/car_data/train_data_full_mask.pkl
      - KINS_Video_Car/car_data/val_data_full_mask.pkl
      - KINS_Video_Car/car_data/test_data_full_mask.pkl
      - KINS_Video_Car/Kitti/calib
splits:
  train:
    annotations: [KINS_Video_Car/car_data/train_data.pkl]
    at_least: {images: 100}
    also:
      - KINS_Video_Car/car_data/train_data_full_mask.pkl
      - KINS_Video_Car/Kitti/raw_video
      - KINS_Video_Car/Kitti/calib
  val:
    annotations: [KINS_Video_Car/car_data/val_data.pkl]
    at_least: {images: 100}
    also:
      - KINS_Video_Car/car_data/val_data_full_mask.pkl
      - KINS_Video_Car/Kitti/raw_video
      - KINS_Video_Car/Kitti/calib
  test:
    annotations: [KINS_Video_Car/car_data/test_data.pkl]
    at_least: {images: 100}
    also:
      - KINS_Video_Car/car_data/test_data_full_mask.pkl
      - KINS_Video_Car/Kitti/raw_video
      - KINS_Video_Car/Kitti/calib
