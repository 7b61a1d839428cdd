from scripts import reference


def test_the_generated_pages_are_current():
    for file, text in reference.pages().items():
        assert (reference.FOLDER / file).read_text("utf-8") == text, "run: python -m scripts.reference"
