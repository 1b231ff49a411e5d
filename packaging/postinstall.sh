#!/bin/sh
# AppArmor before 4.0 cannot parse the profile, and would then fail to reload at
# all. It does not restrict user namespaces either, so it is not given the file.
profile=/etc/apparmor.d/paddock
if [ -e /etc/apparmor.d/abi/4.0 ]; then
	[ -e "$profile" ] || ln -sf /usr/share/paddock/apparmor/paddock "$profile"
	if aa-enabled --quiet 2>/dev/null; then
		apparmor_parser --replace "$profile" || echo "paddock: $profile was not loaded; see \`paddock doctor\`" >&2
	fi
fi
