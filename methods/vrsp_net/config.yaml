parts: {model.autoencoder: mask_fcn_enc1.weight}
smoke: {model: {width: 8, convs: 1, prior_depth: 2, codes: 4, neighbours: 2, classifier_width: 8}}
mini:
  model: {prior_depth: 2, codes: 64, neighbours: 4}
  completion: {model: {width: 24, convs: 2, classifier_width: 64}}
  detection: {model: {width: 32, classifier_width: 344}}
paper:
  detection:
    datasets:
      kins: &kins {model: {prior_depth: 2, rescore_by_class: false, shape_tolerance: 3.0}}
      kins-2020: *kins
      d2sa: {model: {classifier_weight: 0.1}}
      cocoa-cls: {train: {milestones: [8000]}}
