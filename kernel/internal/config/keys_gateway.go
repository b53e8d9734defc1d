package config

import (
	"encoding/json"
	"net/netip"
)

// Gateway is the "gateway" section: where the API listens and who may call it.
type Gateway struct {
	// Mode is empty when it is not written. The gateway starts only under "local".
	Mode           string       `json:"mode" enum:"local remote"`
	Port           int          `json:"port" default:"18789" min:"0" max:"65535"`
	Bind           string       `json:"bind" default:"loopback" enum:"loopback lan tailnet auto custom"`
	CustomBindHost string       `json:"customBindHost"`
	Auth           Auth         `json:"auth"`
	HTTP           HTTP         `json:"http"`
	Tools          GatewayTools `json:"tools"`
	ControlUI      ControlUI    `json:"controlUi"`
	TrustedProxies []string     `json:"trustedProxies"`
	Reload         Reload       `json:"reload"`
}

// Exposed reports whether the bind setting can reach beyond loopback.
func (g Gateway) Exposed() bool {
	if g.Bind == "custom" {
		addr, err := netip.ParseAddr(g.CustomBindHost)
		return g.CustomBindHost != "localhost" && (err != nil || !addr.IsLoopback())
	}
	return g.Bind != "loopback"
}

// Auth is how API clients prove themselves.
type Auth struct {
	// Mode is always "token", "password" or "none" in a snapshot. Under "token", Token is empty
	// when neither the file nor the environment has one, and the gateway generates it.
	Mode      string    `json:"mode" enum:"token password none trusted-proxy"`
	Token     string    `json:"token" cfg:"secret"`
	Password  string    `json:"password" cfg:"secret"`
	RateLimit RateLimit `json:"rateLimit"`
}

// RateLimit locks out an address after repeated failures to authenticate.
type RateLimit struct {
	MaxAttempts    int  `json:"maxAttempts" default:"10" min:"1"`
	WindowMs       int  `json:"windowMs" default:"60000" min:"1"`
	LockoutMs      int  `json:"lockoutMs" default:"300000" min:"1"`
	ExemptLoopback bool `json:"exemptLoopback" default:"true"`
}

// HTTP switches the optional HTTP routes.
type HTTP struct {
	Endpoints struct {
		ChatCompletions struct {
			Enabled bool `json:"enabled"`
		} `json:"chatCompletions"`
	} `json:"endpoints"`
}

// GatewayTools adjusts the default deny list of POST /tools/invoke.
type GatewayTools struct {
	Allow []string `json:"allow"`
	Deny  []string `json:"deny"`
}

// ControlUI holds the settings for browser clients.
type ControlUI struct {
	Enabled        bool     `json:"enabled" default:"true"`
	AllowedOrigins []string `json:"allowedOrigins"`
	// BasePath is empty in a snapshot, or starts with a slash and does not end with one.
	BasePath     string        `json:"basePath"`
	Experimental ControlUILabs `json:"experimental"`
}

// ControlUILabs is gateway.controlUi.experimental.
type ControlUILabs struct {
	CustomPlugins bool `json:"customPlugins"`
}

// Desktop is the "desktop" section, which the plugin of that name is handed.
type Desktop struct {
	Host HostDesktop `json:"host"`
}

// HostDesktop is the VNC server of the gateway's own machine.
type HostDesktop struct {
	Enabled bool `json:"enabled"`
	// Port is zero when its key is absent.
	Port         int    `json:"port" min:"1" max:"65535"`
	PasswordFile string `json:"passwordFile" cfg:"path"`
	Managed      bool   `json:"managed"`
}

// Reload says whether edits to the file apply to a running gateway.
type Reload struct {
	// Mode is "hybrid" or "off" in a snapshot.
	Mode       string `json:"mode" default:"hybrid" enum:"hybrid off hot restart"`
	DebounceMs int    `json:"debounceMs" default:"100" min:"0" max:"60000"`
}

// Models is the "models" section.
type Models struct {
	// Mode "replace" asks for no providers but those listed here.
	Mode      string              `json:"mode" default:"merge" enum:"merge replace"`
	Providers map[string]Provider `json:"providers"`
}

// Provider is one model API. BaseURL and API are empty when the file gives only a key for a
// well-known provider; otherwise an empty API means "openai-completions".
type Provider struct {
	BaseURL        string            `json:"baseUrl"`
	APIKey         string            `json:"apiKey" cfg:"secret"`
	API            string            `json:"api"`
	Headers        map[string]string `json:"headers" cfg:"secret"`
	TimeoutSeconds int               `json:"timeoutSeconds" min:"0"`
	Models         []Model           `json:"models"`
	AgentRuntime   AgentRuntime      `json:"agentRuntime"`
}

// AgentRuntime names the harness that runs a model's turns.
type AgentRuntime struct {
	ID string `json:"id"`
}

// Model returns the listed model with that id. For any other id it returns the defaults and false.
func (p Provider) Model(id string) (Model, bool) {
	for _, m := range p.Models {
		if m.ID == id {
			return m, true
		}
	}
	return Model{ID: id, Name: id, Compat: Compat{SupportsTools: true}}, false
}

// Model describes one of a provider's models. A limit of zero is unknown.
type Model struct {
	ID            string       `json:"id" cfg:"required"`
	Name          string       `json:"name"`
	Reasoning     *bool        `json:"reasoning"`
	Input         []string     `json:"input"`
	ContextWindow int          `json:"contextWindow" min:"0"`
	ContextTokens int          `json:"contextTokens" min:"0"`
	MaxTokens     int          `json:"maxTokens" min:"0"`
	Cost          *Cost        `json:"cost"`
	Compat        Compat       `json:"compat"`
	AgentRuntime  AgentRuntime `json:"agentRuntime"`
}

// Cost is a model's price in US dollars for a million tokens.
type Cost struct {
	Input      float64 `json:"input" min:"0"`
	Output     float64 `json:"output" min:"0"`
	CacheRead  float64 `json:"cacheRead" min:"0"`
	CacheWrite float64 `json:"cacheWrite" min:"0"`
}

// Compat lists a model's departures from its wire format.
type Compat struct {
	SupportsTools bool `json:"supportsTools" default:"true"`
	// CodeMode is "preferred" for a model that tools.codeMode "auto" engages.
	CodeMode string `json:"codeMode" cfg:"loose"`
	// Raw is the whole object, for the model plugin. It is nil when the key is absent.
	Raw json.RawMessage `json:"-"`
}

// Logging is the "logging" section.
type Logging struct {
	// Level is one that go-hclog knows: trace, debug, info, warn, error or off.
	Level string `json:"level" default:"info" enum:"trace debug info warn error off fatal silent"`
	// RedactPatterns replaces the default patterns when it is not empty.
	RedactPatterns []string `json:"redactPatterns"`
}

// Secret returns the token or the password, whichever the mode calls for.
func (a Auth) Secret() string {
	if a.Mode == "password" {
		return a.Password
	}
	return a.Token
}
