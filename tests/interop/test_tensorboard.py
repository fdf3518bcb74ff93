import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

import etude

STORED = Path(__file__).parent.parent / "stored/1"


def test_an_open_tensorboard_follows_a_log_that_is_written_again():
    run = etude.Run(shutil.copytree(STORED / "sac", "run"))
    whole, steps = run.metrics_file.read_text(), run.metrics["steps"].tolist()
    server = plugin_event_accumulator.EventAccumulator("board")
    script = event_accumulator.EventAccumulator("board")
    for rows in (1, 2, 1, 2):
        run.metrics_file.write_text("".join(whole.splitlines(True)[: 1 + rows]))
        etude.export(run, out="board", format="tensorboard")
        assert [x.step for x in server.Reload().Tensors("training/seconds")] == steps[:rows]
        assert [x.step for x in script.Reload().Scalars("training/seconds")] == steps[:rows]
    with pytest.raises(etude.UsageError, match="never overwritten"):
        etude.export(STORED / "lstm", out="board", format="tensorboard")
