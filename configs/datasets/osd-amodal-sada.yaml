title: OSD-Amodal as converted
description: a third party's conversion of OSD-Amodal's 111 tabletop scenes, with 6 photos
sample_of: osd-amodal
origin: >-
  The masks are SADA_UOAIS's conversion to Detectron2 records, at commit 834e119, which was not compared
  with the official PNGs. The six photos are those in ngzhili/uoais-v2, in sample_data/image_color.
labelled_by: Back et al. 2022, on the OSD of Richtsfeld et al.
licence: non-commercial use only, by UOAIS's software licence; no terms were found for the data itself
downloads:
  - what: the records
    url: https://raw.githubusercontent.com/YueBro/SADA_UOAIS/834e1195c211d341b78d222fa42632b299088080/datasets/OSD-0.2-depth/OSD_load_all.json
    size: 453697
    sha256: 7620d1216fb4da2119b576d06088dc614da8b59de5e09ab0aa62e85c5f5ba80c
    gives: [osd-amodal/OSD_load_all.json]
counts_source: the converted file
splits:
  val: # part of `test`, as the set has no split of its own
    annotations: [osd-amodal/OSD_load_all.json]
    only: learn*
    photos: 0
    counts: {images: 45, instances: 112}
  test:
    annotations: [osd-amodal/OSD_load_all.json]
    photos: 0
    counts: {images: 111, instances: 472}
