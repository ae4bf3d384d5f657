description: one cluttered desk with eight objects; BOP's 200 test photos
labelled_by: poses by Brachmann et al. 2014, objects by Hinterstoisser et al. 2012; masks rendered by BOP
licence: CC BY-SA 4.0
downloads:
  - what: lmo_test_bop19.zip, unpacked into lmo/ (link and name not checked)
    url: https://huggingface.co/datasets/bop-benchmark/lmo
counts_source: BOP's description, from memory
splits:
  test:
    annotations: [lmo/test]
    counts: {images: 200}
