"""Each check of the manual passes a small good tree, and reports a mistake planted in it."""

import tempfile
import unittest
from pathlib import Path

import check_manual

TUTORIAL = """# Tutorial

## Step 1: `std::pmr`

<!-- source: examples/tutorial/one.cpp -->
```cpp
int main() { [](int) {}(1); }
```

<!-- output: one -->
```text
# Not a heading
```
"""


class Checks(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)
        self.write("README.md", "[a](docs/tutorial.md#step-1-stdpmr) `[](int)` [b](https://x)\n")
        self.write("docs/tutorial.md", TUTORIAL)
        self.write("examples/tutorial/one.cpp", "int main() { [](int) {}(1); }\n")
        self.write("one", "#!/bin/sh\necho '# Not a heading'\n").chmod(0o755)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def problems(self):
        return [
            *check_manual.check_code(self.root),
            *check_manual.check_links(self.root),
            *check_manual.check_output(self.root, self.root / "one"),
        ]

    def expect(self, complaint, name, text):
        self.write(name, text)
        [problem] = self.problems()
        self.assertIn(complaint, problem)

    def test_a_good_tree(self):
        self.assertEqual(self.problems(), [])

    def test_changed_code(self):
        self.expect("differs", "examples/tutorial/one.cpp", "int main() {}\n")

    def test_code_with_no_source(self):
        self.expect("no <!-- source", "README.md", "```c++\nint x;\n```\n")

    def test_a_step_that_no_page_shows(self):
        self.expect("No page shows", "examples/tutorial/two.cpp", "")

    def test_a_missing_file(self):
        self.expect("no such file", "docs/dev/page.md", "![a](../gone.svg)\n")

    def test_a_missing_heading(self):
        self.expect("no such heading", "README.md", "[a](docs/tutorial.md#not-a-heading)\n")

    def test_other_output(self):
        self.expect("differs", "one", "#!/bin/sh\necho 2\n")

    def test_a_program_that_fails(self):
        self.expect("exited with 70", "one", "#!/bin/sh\necho '# Not a heading'\nexit 70\n")


if __name__ == "__main__":
    unittest.main()
