"""What text means: numbers, dates, truth values or words. Files and dataframes share this."""

from oddsmith.sources.cells.spellings import Form, tidied
from oddsmith.sources.cells.survey import Context, Survey, are_of_kind

__all__ = ["Context", "Form", "Survey", "are_of_kind", "tidied"]
