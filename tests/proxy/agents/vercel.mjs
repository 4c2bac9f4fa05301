import { readFileSync } from "node:fs";
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const weather = tool({
  description: "The weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => `sunny in ${city}`,
});
const prompt = readFileSync(0, "utf8");
const result = streamText({ model: openai("mock-1"), tools: { weather }, stopWhen: stepCountIs(5), prompt });
console.log(await result.text);
