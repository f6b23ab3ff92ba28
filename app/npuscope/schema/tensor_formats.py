"""Tensor layouts, by GE's numbers."""

RESERVED = "FORMAT_RESERVED"

_SIZABLE = {
    0: "NCHW", 1: "NHWC", 2: "ND", 3: "NC1HWC0", 4: "FRACTAL_Z", 12: "NC1HWC0_C04", 13: "FRACTAL_Z_C04", 14: "CHWN",
    16: "HWCN", 19: "FILTER_HWCK", 25: "C1HWNCoC0", 26: "MD", 27: "NDHWC", 28: "FRACTAL_ZZ", 29: "FRACTAL_NZ",
    30: "NCDHW", 31: "DHWCN", 32: "NDC1HWC0", 33: "FRACTAL_Z_3D", 36: "DHWNC", 37: "FRACTAL_Z_3D_TRANSPOSE",
    38: "FRACTAL_ZN_LSTM", 43: "ND_RNN_BIAS", 44: "FRACTAL_ZN_RNN", 45: "NYUV", 46: "NYUV_A", 47: "NCL",
    48: "FRACTAL_Z_WINO", 49: "C1HWC0", 50: "FRACTAL_NZ_C0_16", 51: "FRACTAL_NZ_C0_32", 52: "FRACTAL_NZ_C0_2",
    53: "FRACTAL_NZ_C0_4", 54: "FRACTAL_NZ_C0_8",
}  # fmt: skip
_UNSIZABLE = {
    5: "NC1C0HWPAD", 6: "NHWC1C0", 7: "FSR_NCHW", 8: "FRACTAL_DECONV", 9: "C1HWNC0", 10: "FRACTAL_DECONV_TRANSPOSE",
    11: "FRACTAL_DECONV_SP_STRIDE_TRANS", 15: "DECONV_SP_STRIDE8_TRANS", 17: "NC1KHKWHWC0", 18: "BN_WEIGHT",
    20: "LOOKUP_LOOKUPS", 21: "LOOKUP_KEYS", 22: "LOOKUP_VALUE", 23: "LOOKUP_OUTPUT", 24: "LOOKUP_HITS", 34: "CN",
    35: "NC", 39: "FRACTAL_Z_G", 40: RESERVED, 41: "ALL", 42: "NULL",
}  # fmt: skip

BY_NUMBER = _SIZABLE | _UNSIZABLE
SIZABLE = frozenset(_SIZABLE.values())
"""The formats for which GE defines a byte size."""

_BY_CAPITALS = {name.upper().removeprefix("FORMAT_"): name for name in BY_NUMBER.values()}


def format_named(text: str) -> str | None:
    """NCHW for "NCHW", "nchw" or "FORMAT_NCHW"; None if there is no such format."""
    return _BY_CAPITALS.get(text.upper().removeprefix("FORMAT_"))


def split_format(stated: str | int) -> tuple[str | None, int]:
    """The format and sub-format in a text such as "FRACTAL_Z:96", or in GE's packed number."""
    if isinstance(stated, int):
        return BY_NUMBER.get(stated & 0xFF), stated >> 8 & 0xFFFF
    name, _, sub_format = stated.partition(":")
    return format_named(name), int(sub_format) if sub_format.isdecimal() and len(sub_format) <= 5 else 0
