"""Example queries, for the manual, the page and agents. The tests run each one."""

from inspect import cleandoc

from pydantic import BaseModel


class Recipe(BaseModel):
    title: str
    query: str


_QUERIES = {
    "Kernel time by operator type": """
        SELECT op_type, count(*) AS count, sum(duration_ns) AS total_ns
        FROM tasks
        WHERE kind = 'compute'
        GROUP BY op_type
        ORDER BY total_ns DESC
    """,
    "The slowest kernels, with their shapes": """
        SELECT slice, name, rank, duration_ns, input_shapes, limiting_pipe
        FROM tasks
        WHERE kind = 'compute'
        ORDER BY duration_ns DESC
        LIMIT 20
    """,
    "Kernels whose time varies most between calls": """
        SELECT arg_max(slice, duration_ns) AS slice, name, input_shapes, count(*) AS count,
               quantile_disc(duration_ns, 0.5) AS median_ns, max(duration_ns) AS max_ns
        FROM tasks
        WHERE kind = 'compute' AND input_shapes IS NOT NULL
        GROUP BY name, input_shapes
        HAVING count(*) > 1
        ORDER BY max_ns - median_ns DESC
        LIMIT 20
    """,
    "Device time by the framework operator that launched it": """
        SELECT host.name, count(*) AS tasks, sum(tasks.duration_ns) AS device_ns
        FROM tasks
        JOIN slices AS host ON host.id = tasks.operator
        GROUP BY host.name
        ORDER BY device_ns DESC
    """,
    "The longest waits from a launch to its task": """
        SELECT task.id AS slice, task.name, launch.name AS launched_by,
               task.start_ns - launch.start_ns AS delay_ns
        FROM flows
        JOIN slices AS launch ON launch.id = flows.source
        JOIN slices AS task ON task.id = flows.target
        WHERE flows.kind = 'launch'
        ORDER BY delay_ns DESC
        LIMIT 20
    """,
    "Device time under each host slice, at any depth": """
        WITH behind AS (
            SELECT id AS task, duration_ns, unnest([operator] || ancestors(operator)) AS slice FROM tasks
        ), named AS (
            SELECT DISTINCT behind.task, behind.duration_ns, slices.name
            FROM behind
            JOIN slices ON slices.id = behind.slice
        )
        SELECT name, count(*) AS tasks, sum(duration_ns) AS device_ns
        FROM named
        GROUP BY name
        ORDER BY device_ns DESC
        LIMIT 50
    """,
    "Host operators by input shape": """
        SELECT name, args ->> 'Input Dims' AS shapes, count(*) AS count, sum(duration_ns) AS total_ns
        FROM slices
        WHERE category = 'cpu_op'
        GROUP BY name, shapes
        ORDER BY total_ns DESC
        LIMIT 50
    """,
    "Host operators by the line that called them": """
        SELECT frames.name AS line, count(*) AS calls, sum(slices.duration_ns) AS host_ns
        FROM slices
        JOIN stacks ON stacks.id = slices.stack
        JOIN frames ON frames.id = stacks.frames[1]
        GROUP BY line
        ORDER BY host_ns DESC
        LIMIT 50
    """,
    "Idle time by the task that ended it": """
        SELECT arg_max(task, duration_ns) AS task, task_name, count(*) AS gaps, sum(duration_ns) AS idle_ns
        FROM gaps
        GROUP BY task_name
        ORDER BY idle_ns DESC
        LIMIT 20
    """,
    "Kernel time of each step, and its change": """
        SELECT run, rank, device_id, step, sum(duration_ns) AS kernel_ns,
               kernel_ns - lag(kernel_ns) OVER (PARTITION BY run, device_id ORDER BY step) AS change_ns
        FROM tasks
        WHERE kind = 'compute' AND step IS NOT NULL
        GROUP BY run, rank, device_id, step
        ORDER BY run, device_id, step
    """,
    "The largest buffers at each pool's peak": """
        SELECT buffer.pool, pools.name AS pool_name, buffer.name, buffer.size_bytes
        FROM pools
        JOIN lifetimes AS buffer ON buffer.pool = pools.id
        WHERE coalesce(buffer.start <= pools.peak_at, true)
          AND coalesce(buffer."end" + (pools.axis = 'node')::INTEGER > pools.peak_at, true)
        QUALIFY row_number() OVER (PARTITION BY pools.id ORDER BY buffer.size_bytes DESC) <= 10
        ORDER BY pools.id, buffer.size_bytes DESC
    """,
    "The highest value of each counter": """
        SELECT tracks.run, tracks.name, tracks.unit, max(value) AS highest, arg_max(at_ns, value) AS at_ns
        FROM counters
        JOIN tracks ON tracks.id = counters.track
        GROUP BY tracks.id, tracks.run, tracks.name, tracks.unit
        ORDER BY tracks.id
    """,
}

RECIPES = [Recipe(title=title, query=cleandoc(query)) for title, query in _QUERIES.items()]
