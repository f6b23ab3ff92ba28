"""The kinds of exported file, as the import report names them."""

FRAMEWORK_DATABASE, DATABASE = DATABASES = ("framework_database", "database")
KERNEL_DETAILS, OP_SUMMARY, TASK_TIME = "kernel_details", "op_summary", "task_time"
OPERATOR_MEMORY, MEMORY_RECORD = "operator_memory", "memory_record"
MODULE_MEMORY, DEVICE_MEMORY = "npu_module_mem", "npu_mem"
STATIC_PLAN = "static_op_mem"
PROFILER_INFO = "profiler_info"
