"""The command that a user of Windows is given for WSL."""

import shlex

import pytest

from fatpack.cli import wsl


@pytest.mark.parametrize(
    ("typed", "seen"),
    [
        (r"C:\Program Files\Ollama\lib", "/mnt/c/Program Files/Ollama/lib"),
        ("d:/it's/$here", "/mnt/d/it's/$here"),
        (r"..\lib\ggml-hip.dll", "../lib/ggml-hip.dll"),
        (r"\top", "/mnt/c/top"),
        ("C:near.dll", "/mnt/c/Users/A B/near.dll"),
        ("E:\\", "/mnt/e/"),
        (r"\\?\D:\long", "/mnt/d/long"),
        (r"\\wsl.localhost\Ubuntu\home\a", "/home/a"),
        (r"--output=D:\out", "--output=/mnt/d/out"),
        (r"-oD:\out", "-o/mnt/d/out"),
        ("gfx90a:xnack-", "gfx90a:xnack-"),
        ("RX 6700 XT", "RX 6700 XT"),
    ],
)
def test_a_shell_reads_each_path_as_wsl_sees_it(typed, seen):
    _, command = wsl.advice(["add-target", typed], r"C:\Users\A B")
    assert shlex.split(command) == ["cd", "/mnt/c/Users/A B", "&&", "fatpack", "add-target", seen]


@pytest.mark.parametrize(
    ("word", "folder"), [(r"--output=\\server\share\a", "C:\\"), ("a", r"\\server\share")]
)
def test_a_network_folder_gets_no_command(word, folder):
    sentence, command = wsl.advice(["add-target", word], folder)
    assert "copy the files" in sentence and not command
