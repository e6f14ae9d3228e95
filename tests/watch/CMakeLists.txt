set(programs tailrace=$<TARGET_FILE:tailrace_cli> device=$<TARGET_FILE:user_device>)
tailrace_scenarios(Bottleneck bottleneck.py ${programs})
tailrace_scenarios(Watch views.py ${programs})
tailrace_scenarios(Web web.py ${programs})
