// The tree of sub-agents that a session belongs to.

const TREE_CHILD_LIMIT = 100;
/** The most sessions whose children are read. */
const TREE_PARENT_LIMIT = 20;

/** The tree from its root, as `{session, children, hasMore}`. */
async function loadTree(current) {
  const rootId = current.caller?.root ?? current.caller?.session;
  // A token for one sub-agent does not reach the root.
  const reachesRoot = rootId && access.onlySession !== current.id;
  const root = { session: reachesRoot ? await get(sessionPath(rootId)) : current, children: [] };
  const mayHaveChildren = ({ session }) =>
    session.children || session.childUsage || [current.id, current.caller?.session].includes(session.id);
  const expand = async (node) => {
    const { items, hasMore } = await getList("sessions", { parent: node.session.id }, TREE_CHILD_LIMIT);
    Object.assign(node, { children: items.map((session) => ({ session, children: [] })), hasMore });
  };
  let allowance = TREE_PARENT_LIMIT;
  for (let level = [root]; level.length > 0; ) {
    for (const node of level.slice(allowance)) node.hasMore = true;
    const parents = level.slice(0, allowance);
    allowance -= parents.length;
    await Promise.all(parents.map(expand));
    level = parents.flatMap((node) => node.children).filter(mayHaveChildren);
  }
  return root;
}

function treeRows(root) {
  if (!root) return [["# loading", "", () => el("p.none", {}, "Loading…")]];
  const none = () => blank("tree", "No sub-agents", "The sessions that this one delegates to appear here.");
  return root.children.length > 0 ? branchRows(root, 0) : [["# none", "", none]];
}

function branchRows({ session, children, hasMore }, depth) {
  const indented = ([key, signature, build]) => [
    key,
    signature,
    (old) => {
      const node = build(old);
      node.style.marginLeft = `${depth * 14}px`;
      return node;
    },
  ];
  const spent = session.usage.costMicros ? dollars(session.usage.costMicros) : counted(tokensOf(session.usage), "token");
  const more = () => el("p.none", {}, "Not all of its sub-agents are shown.");
  return [
    indented(sessionRow(session, `${session.status} · ${spent}`)),
    ...children.flatMap((child) => branchRows(child, depth + 1)),
    hasMore && indented([`# more ${session.id}`, "", more]),
  ];
}
