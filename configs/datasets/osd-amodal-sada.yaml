description: a third party's conversion of OSD-Amodal's 111 tabletop scenes, with 6 photos
sample_of: osd-amodal
origin: >-
  The masks are SADA_UOAIS's conversion to Detectron2 records, at commit 834e119, which was not compared
  with the official PNGs. The photos are those in gist-ailab/uoais and ngzhili/uoais-v2.
labelled_by: Back et al. 2022, on the OSD of Richtsfeld et al.
licence: non-commercial use only
downloads:
  - what: the records
    url: https://github.com/YueBro/SADA_UOAIS
  - what: a few photos, which methods that read only masks don't need
    url: https://github.com/gist-ailab/uoais
counts_source: the converted file
splits:
  val: # part of `test`, as the set has no split of its own
    annotations: [osd-amodal/OSD_load_all.json]
    only: learn*
    photos: 1
    counts: {images: 45, instances: 112}
  test:
    annotations: [osd-amodal/OSD_load_all.json]
    photos: 6
    counts: {images: 111, instances: 472}
