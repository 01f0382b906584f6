# A story goes from backlog over ready-for-dev, in-progress and review to done.
#   - optional: a retrospective that may be left out
generated: 2026-03-02
project: todo
tracking_system: file-system
story_location: "docs/stories"

development_status:
  epic-1: in-progress
  1-1-save-a-todo: done  # 2026-03-03
  1-2-list-the-saved-todos: review
  1-3-hide-finished-todos: ready-for-dev
  epic-1-retrospective: optional

  # Export
  epic-2: backlog
  2-1-export-as-csv: backlog
  epic-2-retrospective: optional

action_items:
  - epic: 1
    action: "Describe the file format"
    status: open
