# The report's glossary. An entry is its text, or [text, source]: a key of references.yaml, or plain words.
results:
  shipped: >-
    Measured by amodalbench's maintainers, and installed with it as a record: a score with all that it depends on.
    `amodalbench reproduce` measures it again on your machine.
  published, quoted: Printed in a paper, and not measured with amodalbench.
  seed: One training from a new random start. Rows are compared on the seeds that they all have.
tasks:
  completion: Given where an object is visible, predict its amodal mask, which includes its hidden part.
  detection: Given only the image, find each object and predict its class and its amodal mask.
tiers:
  smoke: Tiny models on a few generated scenes. It proves the wiring, and is never a result.
  mini: >-
    Networks keep every mechanism, but are shrunk to train for a like time on one CPU core. Their scores do not
    compare with published ones.
  paper: Models as published, on the official datasets.
metrics:
  mIoU_full:
    - The mean IoU (intersection over union) of the predicted and the true amodal mask.
    - fan2023eoras
  mIoU_occ:
    - The mean IoU of the predicted and the true hidden part, over objects with a hidden pixel.
    - gao2023c2fseg
  order_accuracy:
    - The share of touching pairs, with one object behind the other, whose completions put the right one in front.
    - zhan2020pcnet
  AP:
    - Average precision of amodal masks, as a mean over classes and over IoU thresholds from 0.50 to 0.95.
    - &coco COCO's evaluator
  AP50: [Average precision at an IoU of 0.50., *coco]
  AP75: [Average precision at an IoU of 0.75., *coco]
  AR1: [Average recall with one detection for each image and class., *coco]
  AR10: [Average recall with 10 detections for each image and class., *coco]
  AR100: [Average recall with 100 detections for each image and class., *coco]
  AP_occ: [AP on the true objects that are at least 15% hidden., after AISFormer's evaluator]
  AP_visible: [AP of the predicted visible masks against the true ones., *coco]
protocols:
  standard:
    - >-
      The metrics as defined above. Every object with a visible pixel, in every frame, counts once. Other protocols
      give other numbers under the same names.
    - amodalbench's own; docs/protocols.md defines each protocol
  aisformer:
    - >-
      As standard, but visible fractions come from the label file, and AP_occ ignores unmatched detections that call
      themselves over 85% visible.
    - tran2022aisformer
  eoras: ["As standard, but mIoU_occ counts unoccluded objects as 0, and drops perfect scores.", fan2023eoras]
  c2f-seg: ["A mean within each track, then over tracks. In mIoU_occ, unoccluded frames count as 0.", gao2023c2fseg]
  savos: ["Completions count only inside other objects, perfect scores are dropped, and the mean is by frame.", yao2022savos]
  pcnet: [Summed intersections over summed unions., zhan2020pcnet]
  diffusion-vas:
    - The visible mask is added to the prediction. Hidden parts are eroded, and their scores of 0 are dropped.
    - Diffusion-VAS's published code
inputs:
  RGB: The image, or the frames of the video.
  visible mask, visible box: The pixels of the object that can be seen, and the box around them.
  neighbours: The visible masks of the other objects.
  category: The object's class.
  flow: Each pixel's motion between frames.
  intrinsics: The camera's focal length and centre.
  true, predicted, estimated: An input is from the ground truth, from a detector, or computed from the frames.
  default, zero: The set lacks that input, and a fixed value stands in.
methods:
  vm: The visible mask, unchanged. It is the floor of completion.
  convex: One filled convex hull around the visible mask.
  pcnet: A U-Net that learns completion from visible masks alone.
  asbu: PCNet with an uncertainty for each pixel, which weighs its loss.
  savos-sup: SaVos, a video network, without its warping and trained on amodal labels.
  bilstm: EoRaS's encoder and decoders around a recurrent temporal module.
  eoras: A video network with object slots and a bird's-eye view (BEV).
  aisformer: A mask head in which each kind of mask is a transformer query.
  silhouette: A small U-Net that completes an object from its outline and those of its neighbours.
  silhouette-sam: Silhouette, with the neighbours that SAM 2.1 finds in the photo.
  sam2: Segment Anything 2.1 as released, prompted with the visible box.
  mask-rcnn: Mask R-CNN's mask head, trained on amodal masks unless the row says modal.
  orcnn: Amodal and visible mask heads, tied together by a loss on their difference.
  asn: A mask head that takes features of the whole object from the box and occlusion branches.
  bcnet: A mask head with one layer for the occluder, and a second for the object behind it.
  vq-vae: A mask head that classifies a region into learned shape codes, then decodes and refines them.
  vrsp-net: A mask head that segments the visible region, then completes it with remembered shapes.
  apsnet: The amodal instance head of a panoptic network, in which five heads pass their features on.
  sam2-amodal: Segment Anything 2.1 with its decoder tuned to complete objects, after an idea of SAMEO (Tai et al. 2025).
  order-rule: Puts the larger, smaller or lower of two visible masks in front. Only its order counts, not its masks.
