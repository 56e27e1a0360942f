// Sub-teams, groups and loops. Such a task has no attempts and no conversation, only tasks below it.

const NAMES = { team: "Team", group: "Group", loop: "Loop" };

/** Whether the task is one of those. */
export const isGroup = (task) => Object.hasOwn(NAMES, task.kind ?? "");

/** The word for what does the task. */
export const doer = (task) => (isGroup(task) ? NAMES[task.kind] : "Subagent");
