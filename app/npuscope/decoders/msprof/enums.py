"""The collector's enumerations, spelled as the vendor's exports spell them."""

from typing import Literal, NamedTuple


class Chip(NamedTuple):
    name: str
    task_log: Literal["stars", "hwts"] | None
    """None for a chip whose device records are not decoded."""
    usual_mhz: float = 50
    """The device counter's frequency, for a capture that has lost its own statement of it."""
    separate_cores: bool = False
    """Whether cube and vector cores are counted apart."""
    can_flip: bool = True


CHIPS = {
    0: Chip("Ascend 310", None),
    1: Chip("Ascend 910", "hwts", 100),
    2: Chip("Ascend chip 2", "hwts", 38.4, can_flip=False),
    3: Chip("Ascend chip 3", "hwts", 38.4),
    4: Chip("Ascend 310P", "hwts", 38.4),
    5: Chip("Ascend 910B", "stars", separate_cores=True),
    7: Chip("Ascend 310B", "stars", 48),
    8: Chip("Ascend chip 8", "stars", 48),
    11: Chip("Ascend chip 11", "stars", 48, can_flip=False),
    15: Chip("Ascend 950", None),
}
FIRST_FLIP_DRIVER = 0x072211

ACL_LEVEL, MODEL_LEVEL, NODE_LEVEL, COMMUNICATION_LEVEL, RUNTIME_LEVEL = 20000, 15000, 10000, 5500, 5000
LEVELS = {
    30000: "pytorch",
    25000: "pta",
    20500: "msproftx",
    ACL_LEVEL: "acl",
    MODEL_LEVEL: "model",
    NODE_LEVEL: "node",
    6000: "aicpu",
    COMMUNICATION_LEVEL: "communication",
    RUNTIME_LEVEL: "runtime",
}

MODEL_START, MODEL_END, STEP_START, STEP_END = 0, 1, 60000, 60001
"""Points of the step trace."""

DESTROYED_STREAM = 0xFFFF
"""The flip number that marks the end of a stream."""


def _numbered(names: str, first: int = 0) -> dict[int, str]:
    """Comma-separated names by position; an empty one is a gap."""
    return {number: name.strip() for number, name in enumerate(names.split(","), first) if name.strip()}


CORES = _numbered(
    "AI_CORE, AI_CPU, AI_VECTOR_CORE, WRITE_BACK, MIX_AIC, MIX_AIV, FFTS_PLUS, DSA_SQE, DVPP, COMMUNICATION, FUSION,"
    "INVALID"
)
CORE_OF_RUNTIME_TYPE = {
    "KERNEL_AICORE": "AI_CORE",
    "KERNEL_SIMT": "AI_VECTOR_CORE",
    "KERNEL_AIVEC": "AI_VECTOR_CORE",
    "KERNEL_AICPU": "AI_CPU",
    "KERNEL_MIX_AIC": "MIX_AIC",
    "KERNEL_MIX_AIV": "MIX_AIV",
}

_QUEUE_ENTRIES = _numbered(
    "AIV, PLACE_HOLDER, EVENT_RECORD, EVENT_WAIT, NOTIFY_RECORD, NOTIFY_WAIT, WRITE_VALUE, VQ6, TOF, SDMA, VPC, JPEGE,"
    "JPEGD, DSA, ROCCE, PCIE_DMA, HOST_CPU, CDQM, C_CORE",
    2,
)
STARS_TASK_TYPES = {0: "AI_CORE", 1: "AI_CPU"} | {number: f"{name}_SQE" for number, name in _QUEUE_ENTRIES.items()}
HWTS_TASK_TYPES = {number: STARS_TASK_TYPES[number] for number in range(9)} | {9: "SDMA_SQE"}
CONTEXT_TYPES = _numbered(
    "AIC, AIV, , Notify Wait, Notify Record, Write Value, MIX_AIC, MIX_AIV, SDMA, Data Context,"
    "Invalidate Data Context, Writeback Data Context, AI_CPU, Load Context, , DSA"
)

CORE_TASK_TYPES = ("AI_CORE", "AIV_SQE", "AIC", "AIV", "MIX_AIC", "MIX_AIV")
"""The device's names for tasks and contexts that run on a cube or vector core."""

DATA_TYPES = (
    _numbered(
        "FLOAT, FLOAT16, INT8, INT32, UINT8, , INT16, UINT16, UINT32, INT64, UINT64, DOUBLE, BOOL, STRING,"
        "DUAL_SUB_INT8, DUAL_SUB_UINT8, COMPLEX64, COMPLEX128, QINT8, QINT16, QINT32, QUINT8, QUINT16, RESOURCE,"
        "STRING_REF, DUAL, DT_VARIANT, DT_BF16, DT_UNDEFINED, DT_INT4, DT_UINT1, DT_INT2, DT_UINT2, DT_COMPLEX32,"
        "DT_HIFLOAT8, DT_FLOAT8_E5M2, DT_FLOAT8_E4M3FN, DT_FLOAT8_E8M0, DT_FLOAT6_E3M2, DT_FLOAT6_E2M3,"
        "DT_FLOAT4_E2M1, DT_FLOAT4_E1M2"
    )
    | _numbered(
        "BOOL_, INT_, INT8_, INT16_, INT32_, INT64_, UINT_, UINT8_, UINT16_, UINT32_, UINT64_, FLOAT_, FLOAT16_,"
        "FLOAT32_, FLOAT64_, COMPLEX_",
        230,
    )
    | {0xFFFF_FFFF: "UNDEFINED"}
)
FORMATS = _numbered(
    "NCHW, NHWC, ND, NC1HWC0, FRACTAL_Z, NC1C0HWPAD, NHWC1C0, FSR_NCHW, FRACTAL_DECONV, C1HWNC0,"
    "FRACTAL_DECONV_TRANSPOSE, FRACTAL_DECONV_SP_STRIDE_TRANS, NC1HWC0_C04, FRACTAL_Z_C04, CHWN,"
    "FRACTAL_DECONV_SP_STRIDE8_TRANS, HWCN, NC1KHKWHWC0, BN_WEIGHT, FILTER_HWCK, HASHTABLE_LOOKUP_LOOKUPS,"
    "HASHTABLE_LOOKUP_KEYS, HASHTABLE_LOOKUP_VALUE, HASHTABLE_LOOKUP_OUTPUT, HASHTABLE_LOOKUP_HITS, C1HWNCoC0, MD,"
    "NDHWC, FRACTAL_ZZ, FRACTAL_NZ, NCDHW, DHWCN, NDC1HWC0, FRACTAL_Z_3D, CN, NC, DHWNC, FRACTAL_Z_3D_TRANSPOSE,"
    "FRACTAL_ZN_LSTM, FRACTAL_Z_G, RESERVED, ALL, NULL, ND_RNN_BIAS, FRACTAL_ZN_RNN, NYUV, NYUV_A, NCL,"
    "FRACTAL_Z_WINO, C1HWC0, FRACTAL_NZ_C0_16, FRACTAL_NZ_C0_32, FRACTAL_NZ_C0_2, FRACTAL_NZ_C0_4, FRACTAL_NZ_C0_8"
) | _numbered(
    "UNKNOWN_, DEFAULT_, NC1KHKWHWC0_, ND_, NCHW_, NHWC_, HWCN_, NC1HWC0_, FRAC_Z_, C1HWNCOC0_, FRAC_NZ_,"
    "NC1HWC0_C04_, FRACTAL_Z_C04_, NDHWC_, FRACTAL_ZN_LSTM_, FRACTAL_ZN_RNN_, ND_RNN_BIAS_, NDC1HWC0_, NCDHW_,"
    "FRACTAL_Z_3D_, DHWNC_, DHWCN_",
    200,
)

HCCL_DATA_TYPES = _numbered(
    "INT8, INT16, INT32, FP16, FP32, INT64, UINT64, UINT8, UINT16, UINT32, FP64, BFP16, INT128, , HIF8, FP8E4M3,"
    "FP8E5M2, FP8E8M0"
)
HCCL_LINKS = _numbered("ON_CHIP, HCCS, PCIE, ROCE, SIO, HCCS_SW, STANDARD_ROCE, UB, UBoE")
HCCL_TRANSPORTS = _numbered("SDMA, RDMA, LOCAL, UB, ROCE")
HCCL_REDUCTIONS = _numbered("SUM, MUL, MAX, MIN")

USER_EVENTS = _numbered("marker, push/pop, start/end, marker_ex")

MODULES = _numbered("SLOG, IDEDD, SCC, HCCL, FMK, CCU, DVPP, RUNTIME, CCE, HDC, DRV, NET") | _numbered(
    "DEVMM, KERNEL, LIBMEDIA, CCECPU, , ROS, HCCP, ROCE, TEFUSION, PROFILING, DP, APP, TS, TSDUMP, AICPU, LP, TDT, FE,"
    "MD, MB, ME, IMU, IMP, GE, , CAMERA, ASCENDCL, TEEOS, ISP, SIS, HSM, DSS, PROCMGR, BBOX, AIVECTOR, TBE, FV, ,"
    "TUNE, HSS, FFTS, OP, UDF, HICAID, TSYNC, AUDIO, TPRT, ASCENDCKERNEL, ASYS, ATRACE, RTC, SYSMONITOR, AML,"
    "ADETECT, MBUFF, CUSTOM",
    22,
)
