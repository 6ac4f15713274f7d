// What a session has yet to do: its pending prompts, its schedules and the agent's to-do list.

const TODO_LOOKS = { completed: ["good", "check"], in_progress: ["running", "play"], cancelled: ["dropped", "cross"] };

const isDelayed = ({ prompt }) => prompt.at > Date.now();
const isHeld = (input) => !input.wakePending && !isDelayed(input);

/** When a pending prompt enters the conversation. */
function inputState(input) {
  if (isDelayed(input)) return `Waits until ${moment(input.prompt.at)}`;
  if (isHeld(input)) return "Held until resumed";
  return input.delivery === "steer" ? "Steers the next step" : "Queued";
}

function inboxRows({ session, inbox, schedules, todos }) {
  const none = () => blank("check", "The inbox is empty", "Prompts wait here until they enter the conversation.");
  const heading = (text) => [`# ${text}`, "", () => el("h2", {}, text)];
  const scheduleRow = (schedule) => [
    `schedule ${schedule.name}`,
    `${JSON.stringify(schedule)} ${upcoming(schedule.next)}`,
    () => renderSchedule(session, schedule),
  ];
  return [
    ...inbox.items.map((input) => [`prompt ${input.id}`, inputState(input), () => renderInput(session, input)]),
    inbox.hasMore && ["# more", "", () => el("p.none", {}, "More prompts follow these.")],
    inbox.items.length === 0 && ["# none", "", none],
    schedules.length > 0 && heading("Schedules"),
    ...schedules.map(scheduleRow),
    todos.length > 0 && heading("The agent’s to-do list"),
    todos.length > 0 && ["todos", JSON.stringify(todos), () => el("ul.todos", {}, todos.map(renderTodo))],
  ];
}

function renderInput(session, input) {
  const cancel = () => change("DELETE", `${sessionPath(session.id)}/prompts/${encodeURIComponent(input.id)}`).then(refreshAll);
  const header = [el("b", {}, inputState(input)), mayPrompt(session) && steadyButton("button", "Cancel", cancel)];
  return el("div.pending", {}, el("header", {}, header), el("p", {}, input.prompt.text.slice(0, 600)));
}

function renderSchedule(session, { name, cron, timezone, text, next }) {
  const remove = () =>
    askFirst({
      title: `Remove the schedule ${name}?`,
      text: "It will send no more prompts.",
      verb: "Remove",
      action: () => change("DELETE", `${sessionPath(session.id)}/schedules/${encodeURIComponent(name)}`).then(refreshAll),
    });
  return el(
    "div.pending.schedule",
    {},
    el("header", {}, el("b", {}, name), mayManage(session) && button("button", "Remove…", remove)),
    el("p", {}, text.slice(0, 600)),
    el("footer", {}, el("code", {}, cron), ` in ${timezone}. Next at ${upcoming(next)}.`),
  );
}

function renderTodo({ text, status }) {
  const [tone, symbol] = TODO_LOOKS[status] ?? ["neutral", "dot"];
  return el(`li.${tone}`, { title: status }, icon(symbol), text);
}
