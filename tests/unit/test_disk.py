"""The times that tell a check's files from the agent's, and a run's from the user's."""

from ralph_git.git import disk


def test_now_lies_between_the_files_written_just_before_and_just_after(tmp_path):
    for number in range(20):
        before, after = tmp_path / f"before{number}", tmp_path / f"after{number}"
        before.touch()
        moment = disk.now()
        after.touch()
        assert before.stat().st_mtime < moment < after.stat().st_mtime
