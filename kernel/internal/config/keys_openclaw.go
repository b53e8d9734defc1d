package config

// bookkeepingKeys lists the keys that configure nothing, by the Go type of the object that has them.
func bookkeepingKeys(object string) string {
	switch object {
	case "document":
		return "meta wizard"
	case "Agent":
		return "description"
	case "Binding":
		return "comment"
	}
	return ""
}

// openClawKeys lists the keys that OpenClaw has or once had and Chela does not read, in the same way.
func openClawKeys(object string) string {
	switch object {
	case "document":
		return `acp approvals attachments audio auth broadcast browser canvasHost commitments
			diagnostics discovery identity media memory nodeHost proxy routing surfaces talk telemetry
			transcripts tts ui update web worktreeAcceleration worktreeRoot`
	case "accessGroup":
		return `channelId guildId membership`
	case "Gateway":
		return `allowRealIpFallback channelHealthCheckMinutes cliAgents nodes portals publicOrigin push remote roles tailscale terminal
			tls`
	case "CloudWorkers":
		return `preparedPool projectProfiles`
	case "WorkerProfile":
		return `install readyWorkers`
	case "Auth":
		return `allowTailscale identityScopes trustedProxy`
	case "HTTP":
		return `securityHeaders`
	case "": // the unnamed types under gateway.http
		return `images responses`
	case "ControlUI":
		return `allowExternalEmbedUrls allowInsecureAuth automaticallyFetchFavicons communityInvite
			dangerouslyAllowHostHeaderOriginFallback dangerouslyDisableDeviceAuth embedSandbox environment github root
			sessionObserver`
	case "Models":
		return `bedrockDiscovery catalogRefresh`
	case "Provider":
		return `auth authHeader injectNumCtxForOpenAICompat localService maxTokens params region request`
	case "Model":
		return `api baseUrl headers mediaInput metadataSource params thinkingLevelMap`
	case "Cost":
		return `tieredPricing`
	case "Logging":
		return `audit consoleLevel consoleStyle file maxFileBytes redactSensitive`
	case "agentsSection":
		return `ownership`
	case "Agent", "agentDefaults":
		return `agentDir authInheritance blockStreamingBreak blockStreamingChunk blockStreamingCoalesce blockStreamingDefault
			cliBackends contextInjection contextLimits contextPruning cwd elevatedDefault
			embeddedAgent envelopeTimezone fastModeDefault humanDelay imageGenerationModel
			imageMaxDimensionPx imageModel imageQuality mediaModels memory memorySearch modelPolicy modelSelectionScope
			params pdfMaxMb pdfMaxPages pdfModel reasoningDefault repoRoot runtime sessionStore silentReply
			skillsLimits skipOptionalBootstrapFiles startupContext systemAgent timeFormat
			toolProgressDetail tts typingIntervalSeconds typingMode userTimezone utilityModel verboseDefault voiceModel`
	case "Compaction":
		return `customInstructions identifierInstructions identifierPolicy maxActiveTranscriptBytes maxHistoryShare memoryFlush
			midTurnPrecheck mode notifyUser postCompactionSections postIndexSync provider qualityGuard recentTurnsPreserve
			reserveTokensFloor thinkingLevel`
	case "Messages":
		return `ackReaction ackReactionScope inbound messagePrefix removeAckAfterReply responsePrefix responseUsage
			statusReactions suppressToolErrors tts usageTemplate visibleReplies`
	case "Queue":
		return `cap debounceMs debounceMsByChannel drop`
	case "Subagents":
		return `announceTimeoutMs archiveAfterMinutes delegationMode maxConcurrent requireAgentId thinking`
	case "ModelSettings":
		return `params pickerRuntimes streaming`
	case "Sandbox":
		return `browser perSession prune sessionToolsVisibility ssh workspaceRoot`
	case "Docker":
		return `apparmorProfile containerPrefix dangerouslyAllowContainerNamespaceJoin dns extraHosts gpus memorySwap seccompProfile
			setupCommand tmpfs ulimits workdir`
	case "Binding":
		return `acp session type`
	case "Session":
		return `agentToAgent groupScope mainKey notifyOnCreate scope sendPolicy sharing store threadBindings`
	case "Maintenance":
		return `archiveDashboardAfter coldStorage preserveRecent rotateBytes`
	case "Commands":
		return `bash bashForegroundMs config debug mcp native nativeSkills ownerDisplay plugins restart text useAccessGroups`
	case "Tools":
		return `github links loopDetection media message sessions_spawn updatePlan`
	case "CodeMode":
		return `languages mode runtime`
	case "Exec":
		return `applyPatch approvalRunningNoticeMs backgroundMs cleanupMs commandHighlighting grantExpiryDays node notifyOnExit
			notifyOnExitEmptySuccess reviewer`
	case "Cron":
		return `failureAlert retry runLog store triggers webhook webhookToken`
	case "Heartbeat":
		return `ackMaxChars directPolicy includeReasoning lightContext skipWhenBusy suppressToolErrorWarnings`
	case "Web":
		return `x_search`
	case "WebFetch":
		return `cacheTtlMinutes firecrawl headers maxCharsCap provider readability useTrustedEnvProxy`
	case "SSRFPolicy":
		return `allowIpv6UniqueLocalRange allowRfc2544BenchmarkRange`
	case "WebSearch":
		return `cacheTtlMinutes firecrawl gemini grok kimi openaiCodex perplexity`
	case "SearchService":
		return `mode`
	case "Skills":
		return `allowBundled install limits workshop`
	case "SkillFolders":
		return `allowSymlinkTargets watch watchDebounceMs`
	case "SkillEntry":
		return `apiKey config env`
	case "MCP":
		return `apps sessionIdleTtlMs`
	case "MCPServer":
		return `auth clientCert clientKey codex oauth sslVerify supportsParallelToolCalls`
	case "Plugins":
		return `bundledDiscovery installs slots`
	case "PluginEntry":
		return `llm subagent`
	case "Hooks":
		return `allowRequestSessionKey allowedAgentIds allowedSessionKeyPrefixes defaultSessionKey enabled gmail mappings maxBodyBytes
			path presets token transformsDir`
	case "InternalHooks":
		return `handlers installs load`
	case "envSection":
		return `shellEnv`
	case "secretsSection":
		return `egressProxy resolution`
	case "secretProvider":
		return `allowInsecurePath allowSymlinkCommand maxBytes noOutputTimeoutMs pluginIntegration`
	case "ExecApprovals":
		return `agentFilter cleanupAfterResolve enabled sessionFilter target`
	case "Room", "Guild":
		return `account autoReply autoThread disableAudioPreflight errorPolicy groupPolicy ignoreOtherMentions
			includeThreadStarter ingest reactionNotifications replyToMode skills slug topics`
	case "GroupChat":
		return `unmentionedInbound visibleReplies`
	case "Identity":
		return `avatar theme`
	case "Streaming":
		return `block chunkMode nativeTransport preview progress`
	}
	return ""
}
