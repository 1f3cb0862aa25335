"""R's answers about averages, surveys and outcomes. `make_using.R` describes them."""

import json
from pathlib import Path

USING = json.loads(Path(__file__).with_name("using.json").read_text(encoding="utf-8"))
