import re


def test_the_python_of_each_page_runs(python, root, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(root / "examples")
    monkeypatch.chdir(tmp_path)
    pages = [root / "README.md", *sorted((root / "docs").glob("*.md"))]
    scripts = ["".join(re.findall(r"(?ms)^```python\n(.*?)^```", p.read_text())) for p in pages]
    assert any(scripts)
    for script in filter(None, scripts):
        python("-c", script)
