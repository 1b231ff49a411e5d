#!/bin/sh
# After an upgrade the link still leads somewhere, and stays.
if [ -L /etc/apparmor.d/paddock ] && [ ! -e /etc/apparmor.d/paddock ]; then
	rm /etc/apparmor.d/paddock
fi
