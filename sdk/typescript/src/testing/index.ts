// `abide-sdk/testing`: a model for tests, which needs no key.

export type { ChatMessage, ChatRequest, Reply } from "./chat.js";
export { type Script, ScriptedModel } from "./scripted-model.js";
