title: LM-O
description: one cluttered desk with eight objects; BOP's 200 test photos
labelled_by: poses by Brachmann et al. 2014, objects by Hinterstoisser et al. 2012; masks rendered by BOP
licence: CC BY-SA 4.0
downloads:
  - what: BOP's 200 test photos, with their masks
    url: https://huggingface.co/datasets/bop-benchmark/lmo/resolve/main/lmo_test_bop19.zip
    size: 117550985
    sha256: 42d7a15f317476ca3980ee7ec0344b691cbadc796835f0b14f72c89a1dcec421
    gives: [lmo/test]
counts_source: BOP's description, from memory
splits:
  test:
    annotations: [lmo/test]
    counts: {images: 200}
