title: OSD-Amodal
description: 111 tabletop scenes of boxes and cylinders, no classes
labelled_by: Back et al. 2022, on the OSD of Richtsfeld et al.
licence: non-commercial use only, by UOAIS's software licence; no terms were found for the data itself
downloads:
  - what: the scenes, from OSD's page
    url: https://www.acin.tuwien.ac.at/vision-for-robotics/software-tools/osd/
    by_hand: true
    file: OSD-0.2-depth.zip
    gives: [OSD-0.2-depth/image_color, OSD-0.2-depth/annotation]
  - what: the amodal labels, from the folder that gist-ailab/uoais links to
    url: https://drive.google.com/drive/folders/1D5hHFDtgd5RnX__55MmpfOAM83qdGYf0
    by_hand: true
    file: OSD-Amodal-annotations.zip
    gives: [OSD-0.2-depth/amodal_annotation, OSD-0.2-depth/occlusion_annotation]
counts_source: a third party's conversion
splits:
  val: # part of `test`, as the set has no split of its own
    annotations: [OSD-0.2-depth]
    only: learn*
    counts: {images: 45, instances: 112}
  test:
    annotations: [OSD-0.2-depth]
    counts: {images: 111, instances: 472}
