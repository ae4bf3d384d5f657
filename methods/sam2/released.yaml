smoke:
  model: {size: 32, tiny: true}
mini:
  # Most of the encoder's attention windows are 224 pixels wide, so other sizes pay for padding.
  model: {size: 448}
  datasets:
    orbit-simple: &generated {model: {size: 224}}
    orbit-complex: *generated
    street: *generated
    tabletop: *generated
