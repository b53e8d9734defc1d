// Makes calls with OpenAI's official client, all at once, and prints what came of each.
// Arguments: the base URL, the key, and a JSON list of [method, argument] pairs.
import OpenAI from "openai";

const [baseURL, apiKey, calls = "[]"] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey });

const methods = {
  models: async () => (await client.models.list()).data.map((model) => model.id),
  model: (id: string) => client.models.retrieve(id),
  whole: (params: OpenAI.ChatCompletionCreateParamsNonStreaming) => client.chat.completions.create(params),
  streaming: (params: OpenAI.ChatCompletionCreateParamsStreaming) =>
    client.chat.completions.stream({ ...params, stream_options: { include_usage: true } }).finalChatCompletion(),
};

async function outcome([method, argument]: [keyof typeof methods, never]): Promise<object> {
  try {
    return { value: await methods[method](argument) };
  } catch (error) {
    if (error instanceof OpenAI.APIError) return { status: error.status as number | undefined, refusal: error.error as unknown };
    throw error;
  }
}

console.log(JSON.stringify(await Promise.all((JSON.parse(calls) as [keyof typeof methods, never][]).map(outcome))));
