"""Define the `detector` settings, whose defaults are those of AISFormer's authors."""

from typing import Annotated, Literal

from msgspec import Meta

from amodalbench.settings import Added, Count, Section, Shapes, Share

Positive = Annotated[float, Meta(gt=0)]
ClassNames = Literal["kins", "coco", "dataset"] | Annotated[tuple[str, ...], Meta(min_length=1)]
BackboneName = Literal["resnet50", "resnet101", "regnet", "resnet-small", "resnet-small-deep", "regnet-small"]

IMAGENET_WEIGHTS = {
    "resnet50": "timm/resnet50.tv_in1k",
    "resnet101": "timm/resnet101.tv_in1k",
    "regnet": "timm/regnetx_040.pycls_in1k",
}


class Detector(Section, frozen=True, kw_only=True):
    backbone: BackboneName = "resnet50"
    # A Hugging Face name or a file. `default` is the backbone's ImageNet weights (the small backbones have
    # none), and null asks for a random start.
    pretrained: str | None = "default"
    # `detector` insists that `pretrained` names a whole COCO detector. `backbone` accepts either kind.
    start_from: Literal["backbone", "detector"] = "backbone"
    # Caffe's conventions: unscaled BGR pixels, and strides in the 1×1 convolutions. null follows the weights.
    caffe: bool | None = None
    # What the labels of someone else's weights mean, since such files store no names.
    classes: Annotated[ClassNames | None, Shapes.PREDICTION, Added(None)] = None
    # Whose way to initialise the pyramid and box head, and to match anchors to objects.
    conventions: Annotated[Literal["detectron2", "mmdet"], Added("mmdet")] = "detectron2"
    # `visible` makes a modal detector: boxes and masks train on visible masks, and no amodal label is read.
    labels: Literal["amodal", "visible"] = "amodal"
    occluder_boxes: Literal["visible", "amodal"] = "visible"  # see `amodalbench.data.occluders`
    # `polygons` makes boxes and mask targets as AISFormer's code does; see `samples.trace`.
    targets: Annotated[Literal["masks", "polygons"], Added("masks")] = "masks"
    empty_images: Annotated[bool, Added(True)] = False  # whether to train on images with no objects

    channels: Count = 256  # C: of the pyramid, and so of a region's features
    roi_size: Count = 14  # S: the side of a mask head's features; the box head's is S/2
    roi_samples: Count | None = None  # RoIAlign's points along each side of a cell; null adapts to the region
    box_width: Count = 1024  # of the box head's two fully connected layers

    # Training draws one of these short sides for each image. With none, images keep their size.
    short_sides: tuple[Count, ...] = (800,)
    test_short_side: Annotated[Count | None, Shapes.PREDICTION] = 800
    max_long_side: Count = 1333
    flip: Share = 0.5

    anchor_scale: Positive = 8  # an anchor's side, in strides of its level
    # Proposals for each image: how many of each level enter NMS, and how many leave it.
    train_proposals: tuple[Count, Count] = (2000, 1000)
    test_proposals: Annotated[tuple[Count, Count], Shapes.PREDICTION] = (1000, 1000)
    rois: Count = 512  # sampled from each training image for the box head
    positive_share: Share = 0.25  # of those, at most
    box_weight: Positive = 1  # of the box head's regression loss, which grows with the share of positives
    mask_rois: Count | None = None  # at most this many of an image's positives train the mask head

    min_score: Annotated[Share, Shapes.PREDICTION] = 0.05
    nms_iou: Annotated[Share, Shapes.PREDICTION] = 0.5
    max_detections: Annotated[Count, Shapes.PREDICTION] = 100

    def __post_init__(self) -> None:
        if self.roi_size % 2:
            raise ValueError("roi_size must be even")
        if self.caffe and (self.pretrained == "default" or self.backbone.startswith("regnet")):
            raise ValueError("caffe needs a ResNet backbone, with Caffe-style weights named in `pretrained`")

    @property
    def weights(self) -> str | None:
        """Return the hub name or file that training starts from, if any."""
        return IMAGENET_WEIGHTS.get(self.backbone) if self.pretrained == "default" else self.pretrained
