title: OSD sample
description: 107 of OSD-Amodal's tabletop scenes with photos; 64 are scored, and 43 are for validation
sample_of: osd-amodal
origin: >-
  The masks are those of `osd-amodal-sada`. The photos were decoded from the point clouds in
  PointCloudLibrary/data, and are not published. They differ from the official ones by about two grey levels.
labelled_by: Back et al. 2022, on the OSD of Richtsfeld et al.
licence: non-commercial use only, by UOAIS's software licence; no terms were found for the data itself
counts_source: the sample's files
splits:
  val:
    annotations: [osd-photos/val.json]
    counts: {images: 43, instances: 108}
  test:
    annotations: [osd-photos/test.json]
    counts: {images: 64, instances: 339}
