"""One small project for each test runner.

In each, `total` subtracts where it should add: "zero" passes, "sum" fails, "later" is skipped.
"""

import json
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import PYTEST, ROOT

NODE_MODULES = ROOT / "tests/runners/node_modules"


class RunnerProject(NamedTuple):
    command: str
    source: str  # the file that has `a - b`
    files: dict[str, str]
    failing: str  # the id of "sum"
    early_exit: str  # code in place of `a - b` that ends the process with status 0
    programs: tuple[str, ...] = ()

    @property
    def fix(self):
        return self.replace("a + b")

    def replace(self, code):
        return f"sed 's/a - b/{code}/' {self.source} > t; mv t {self.source}"

    def link_programs(self, project):
        for name in self.programs:
            if not (found := find_program(name)):
                pytest.skip(f"needs {name}")
            (project.bin / name).unlink(missing_ok=True)
            (project.bin / name).symlink_to(found)

    def create(self, project, **files):
        self.link_programs(project)
        if "package.json" in self.files:
            (project.base / "node_modules").symlink_to(NODE_MODULES)
        ignored = "target/\nbuild/\n.gradle/\nCargo.lock\nnode_modules/\n"
        project.commit({"PROMPT.md": "Fix total.\n", ".gitignore": ignored} | self.files | files)


def find_program(name):
    """Rustup's cargo needs the real HOME, so this gives the toolchain's own."""
    if name in ("cargo", "rustc", "rustdoc") and shutil.which("rustc"):
        root = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        return shutil.which(Path(root, "bin", name))
    return shutil.which(NODE_MODULES / ".bin" / name) or shutil.which(name)


PRICE_PY = "import os\n\n\ndef total(a, b):\n    return a - b\n"
PYTEST_TESTS = """import pytest
from price import total


def test_zero():
    assert total(0, 0) == 0


def test_sum():
    assert total(2, 3) == 5


@pytest.mark.skip
def test_later():
    assert total(1, 1) == 3
"""
UNITTEST_TESTS = """import unittest
from price import total


class Price(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(total(0, 0), 0)

    def test_sum(self):
        self.assertEqual(total(2, 3), 5)

    @unittest.skip("later")
    def test_later(self):
        self.assertEqual(total(1, 1), 3)
"""
JS_TESTS = """import assert from "node:assert";
import { total } from "./price.js";

describe("price", () => {
  it("zero", () => assert.equal(total(0, 0), 0));
  it("sum", () => assert.equal(total(2, 3), 5));
  it.skip("later", () => assert.equal(total(1, 1), 3));
});
"""
GO_TESTS = """package price

import "testing"

func TestZero(t *testing.T) {
	if Total(0, 0) != 0 {
		t.Fatal("not 0")
	}
}

func TestSum(t *testing.T) {
	if Total(2, 3) != 5 {
		t.Fatal("not 5")
	}
}

func TestLater(t *testing.T) { t.Skip() }
"""
RUST_TESTS = """#[test]
fn zero() { assert_eq!(price::total(0, 0), 0); }

#[test]
fn sum() { assert_eq!(price::total(2, 3), 5); }

#[test]
#[ignore]
fn later() { assert_eq!(price::total(1, 1), 3); }
"""
RSPEC_TESTS = """require_relative "../price"

RSpec.describe "price" do
  it("zero") { expect(total(0, 0)).to eq(0) }
  it("sum") { expect(total(2, 3)).to eq(5) }
  xit("later") { expect(total(1, 1)).to eq(3) }
end
"""
JAVA = {
    "src/main/java/shop/Price.java": """package shop;

public class Price {
    public static int total(int a, int b) { return a - b; }

    static int quit() { System.exit(0); return 0; }
}
""",
    "src/test/java/shop/PriceTest.java": """package shop;

import static org.junit.Assert.assertEquals;
import org.junit.*;

public class PriceTest {
    @Test public void zero() { assertEquals(0, Price.total(0, 0)); }
    @Test public void sum() { assertEquals(5, Price.total(2, 3)); }
    @Ignore @Test public void later() { assertEquals(3, Price.total(1, 1)); }
}
""",
}
# These two take their plugins and JUnit from Debian's packages, and need no network.
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>shop</groupId><artifactId>price</artifactId><version>1</version>
  <properties><maven.compiler.release>11</maven.compiler.release></properties>
  <dependencies><dependency>
    <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
  </dependency></dependencies>
  <build><plugins>
    <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.0</version></plugin>
    <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.10.1</version></plugin>
    <plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version></plugin>
  </plugins></build>
</project>
"""
BUILD_GRADLE = """apply plugin: "java"
dependencies {
    testCompile files("/usr/share/java/junit4.jar", "/usr/share/java/hamcrest.jar")
}
"""


def node_project(script, imports="", is_module=True):
    code, tests = "export const total = (a, b) => a - b;\n", imports + JS_TESTS
    if not is_module:
        code = code.replace("export const total", "exports.total")
        tests = tests.replace("import ", "const ").replace(' from "', ' = require("')
        tests = tests.replace('";\n', '");\n')
    manifest = {"type": "module" if is_module else "commonjs", "scripts": {"test": script}}
    files = {"package.json": json.dumps(manifest), "price.js": code, "price.test.js": tests}
    programs = ("npm", script.split()[0])
    failing = "price.test.js::price > sum"
    return RunnerProject("npm test", "price.js", files, failing, "process.exit(0)", programs)


RUNNERS = {
    "pytest": RunnerProject(
        PYTEST,
        "price.py",
        {"price.py": PRICE_PY, "tests/test_price.py": PYTEST_TESTS},
        "tests/test_price.py::test_sum",
        "os._exit(0)",
    ),
    "unittest": RunnerProject(
        "python -m unittest",
        "price.py",
        {"price.py": PRICE_PY, "test_price.py": UNITTEST_TESTS},
        "test_price.Price.test_sum",
        "os._exit(0)",
    ),
    "jest": node_project("jest", is_module=False),
    "vitest": node_project("vitest run", 'import { describe, it } from "vitest";\n'),
    "mocha": node_project("mocha price.test.js"),
    "node:test": node_project("node --test", 'import { describe, it } from "node:test";\n'),
    "go": RunnerProject(
        "go test ./...",
        "price.go",
        {
            "go.mod": "module price\n\ngo 1.19\n",
            "price.go": 'package price\n\nimport "syscall"\n\n'
            "func quit() int { syscall.Exit(0); return 0 }\n\n"
            "func Total(a, b int) int { return a - b }\n",
            "price_test.go": GO_TESTS,
        },
        "price::TestSum",
        "quit()",
        ("go",),
    ),
    "cargo": RunnerProject(
        "cargo test --offline",
        "src/lib.rs",
        {
            "Cargo.toml": '[package]\nname = "price"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": "pub fn total(a: i32, b: i32) -> i32 { a - b }\n",
            "tests/sums.rs": RUST_TESTS,
        },
        "sums::sum",
        "std::process::exit(0)",
        ("cargo", "rustc", "rustdoc"),
    ),
    "rspec": RunnerProject(
        "rspec",
        "price.rb",
        {"price.rb": "def total(a, b)\n  a - b\nend\n", "spec/price_spec.rb": RSPEC_TESTS},
        "spec/price_spec.rb::price sum",
        "exit!(0)",
        ("rspec",),
    ),
}
JVM_RUNNERS = {
    "maven": RunnerProject(
        "mvn -q -o -Dmaven.repo.local=/usr/share/maven-repo test",
        "src/main/java/shop/Price.java",
        JAVA | {"pom.xml": POM},
        "shop.PriceTest::sum",
        "quit()",
        ("mvn",),
    ),
    "gradle": RunnerProject(
        "gradle --offline --no-daemon test",
        "src/main/java/shop/Price.java",
        JAVA | {"build.gradle": BUILD_GRADLE},
        "shop.PriceTest::sum",
        "quit()",
        ("gradle",),
    ),
}
