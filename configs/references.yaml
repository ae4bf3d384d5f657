# What tables cite, by BibTeX key. A row that runs one of `methods` cites that entry.
amodalbench:
  methods: [silhouette, silhouette-sam, sam2-amodal]
  title: "amodalbench: A Benchmark for Amodal Segmentation"
  found_at: Software
  year: 2026
fan2023eoras:
  methods: [eoras, bilstm, vm]
  known_as: EoRaS
  authors: [Ke Fan, Jingshi Lei, Xuelin Qian, Miaopeng Yu, Tianjun Xiao, Tong He, Zheng Zhang, Yanwei Fu]
  title: Rethinking Amodal Video Segmentation from Learning Supervised Signals with Object-centric Representation
  conference: ICCV
  year: 2023
follmann2019orcnn:
  methods: [orcnn]
  authors: [Patrick Follmann, Rebecca König, Philipp Härtinger, Michael Klostermann, Tobias Böttger]
  title: "Learning to See the Invisible: End-to-End Trainable Amodal Instance Segmentation"
  conference: WACV
  year: 2019
gao2023c2fseg:
  authors: [Jianxiong Gao, Xuelin Qian, Yikai Wang, Tianjun Xiao, Tong He, Zheng Zhang, Yanwei Fu]
  title: Coarse-to-Fine Amodal Segmentation with Shape Prior
  conference: ICCV
  year: 2023
he2017maskrcnn:
  methods: [mask-rcnn]
  authors: [Kaiming He, Georgia Gkioxari, Piotr Dollár, Ross Girshick]
  title: Mask R-CNN
  conference: ICCV
  year: 2017
jang2020vqvae:
  methods: [vq-vae]
  authors: [Won-Dong Jang, Donglai Wei, Xingxuan Zhang, Brian Leahy, Helen Yang, James Tompkin, Dalit Ben-Yosef,
    Daniel Needleman, Hanspeter Pfister]
  title: Learning Vector Quantized Shape Code for Amodal Blastomere Instance Segmentation
  found_at: arXiv:2012.00985
  year: 2020
ke2021bcnet:
  methods: [bcnet]
  authors: [Lei Ke, Yu-Wing Tai, Chi-Keung Tang]
  title: Deep Occlusion-Aware Instance Segmentation with Overlapping BiLayers
  conference: CVPR
  year: 2021
mohan2022apsnet:
  methods: [apsnet]
  authors: [Rohit Mohan, Abhinav Valada]
  title: Amodal Panoptic Segmentation
  conference: CVPR
  year: 2022
nguyen2021asbu:
  methods: [asbu]
  authors: [Khoi Nguyen, Sinisa Todorovic]
  title: A Weakly Supervised Amodal Segmenter with Boundary Uncertainty Estimation
  conference: ICCV
  year: 2021
qi2019kins:
  methods: [asn]
  authors: [Lu Qi, Li Jiang, Shu Liu, Xiaoyong Shen, Jiaya Jia]
  title: Amodal Instance Segmentation with KINS Dataset
  conference: CVPR
  year: 2019
ravi2024sam2:
  methods: [sam2]
  authors: [Nikhila Ravi, Valentin Gabeur, Yuan-Ting Hu, Ronghang Hu, Chaitanya Ryali, Tengyu Ma, Haitham Khedr,
    Roman Rädle, Chloe Rolland, Laura Gustafson, Eric Mintun, Junting Pan, Kalyan Vasudev Alwala, Nicolas Carion,
    Chao-Yuan Wu, Ross Girshick, Piotr Dollár, Christoph Feichtenhofer]
  title: "SAM 2: Segment Anything in Images and Videos"
  found_at: arXiv:2408.00714
  year: 2024
tran2022aisformer:
  methods: [aisformer]
  known_as: AISFormer
  authors: [Minh Tran, Khoa Vo, Kashu Yamazaki, Arthur Fernandes, Michael Kidd, Ngan Le]
  title: "AISFormer: Amodal Instance Segmentation with Transformer"
  conference: BMVC
  year: 2022
vitaseg:
  title: ViTA-Seg
  found_at: github.com/D0d0-10/ViTA-Seg
xiao2021vrspnet:
  methods: [vrsp-net]
  authors: [Yuting Xiao, Yanyu Xu, Ziming Zhong, Weixin Luo, Jiawei Li, Shenghua Gao]
  title: Amodal Segmentation Based on Visible Region Segmentation and Shape Prior
  conference: AAAI
  year: 2021
yao2022savos:
  methods: [savos-sup]
  authors: [Jian Yao, Yuxin Hong, Chiyu Wang, Tianjun Xiao, Tong He, Francesco Locatello, David Wipf, Yanwei Fu,
    Zheng Zhang]
  title: Self-supervised Amodal Video Object Segmentation
  conference: NeurIPS
  year: 2022
zhan2020pcnet:
  methods: [pcnet, convex, order-rule]
  authors: [Xiaohang Zhan, Xingang Pan, Bo Dai, Ziwei Liu, Dahua Lin, Chen Change Loy]
  title: Self-Supervised Scene De-occlusion
  conference: CVPR
  year: 2020
