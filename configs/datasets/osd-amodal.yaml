description: 111 tabletop scenes of boxes and cylinders, no classes
labelled_by: Back et al. 2022, on the OSD of Richtsfeld et al.
licence: non-commercial use only
downloads:
  - what: OSD-0.2-depth and its amodal annotations, which UOAIS's README links to
    url: https://github.com/gist-ailab/uoais
counts_source: a third party's conversion
splits:
  val: # part of `test`, as the set has no split of its own
    annotations: [OSD-0.2-depth]
    only: learn*
    counts: {images: 45, instances: 112}
  test:
    annotations: [OSD-0.2-depth]
    counts: {images: 111, instances: 472}
