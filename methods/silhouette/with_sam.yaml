all:
  model: {threshold: 0.4, open_threshold: 0.95} # as for `silhouette`
smoke:
  model: {size: 32, points: 2, tiny: true}
mini:
  datasets:
    # Generated frames are small, and most of the encoder's attention windows are 224 pixels wide.
    orbit-simple: &generated {model: {size: 224, points: 8}}
    orbit-complex: *generated
    street: *generated
    tabletop: *generated
