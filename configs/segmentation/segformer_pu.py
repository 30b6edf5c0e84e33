_base_ = "unet_pu.py"  # with mmseg's own SegFormer-B0, from scratch
sizes = dict(embed_dims=32, num_layers=[2, 2, 2, 2], num_heads=[1, 2, 5, 8])
model = dict(
    backbone=dict(type="MixVisionTransformer", **sizes),
    decode_head=dict(
        type="SegformerHead",
        in_channels=[32, 64, 160, 256],
        in_index=[0, 1, 2, 3],
        channels=256,
        norm_cfg=dict(type="BN"),
    ),
)
