export default function activate(host) {
  host.addAction({ label: "Say", place: "composer", run: ({ draft }) => host.request("released.say", { text: draft }) });
}
