package policy

import "strings"

// Desktop is the "desktop" section.
type Desktop struct {
	OpenLinks, PasteImages Setting[bool]
}

func desktopKeys() shape {
	return object(
		key{"openLinks", "Lets the sandbox open http and https links in the host's browser.", toggle(func(p *Policy) *Setting[bool] { return &p.Desktop.OpenLinks })},
		key{"pasteImages", "Lets the sandbox read an image from the host's clipboard.", toggle(func(p *Policy) *Setting[bool] { return &p.Desktop.PasteImages })},
	)
}

// DecideLink says whether the host's browser may be sent to a host. A public
// name needs no rule, since the user asked for links; a denial still holds, and
// the machine's and the network's own addresses must be listed.
func (p *Policy) DecideLink(unsafeHost string, port int) Decision {
	open := *p
	if strings.Contains(unsafeHost, ".") && !strings.HasSuffix(unsafeHost, "."+localhost) {
		open.Network.Unlisted = Setting[Unlisted]{Value: UnlistedAllow}
	} else {
		open.Network.Unlisted = Setting[Unlisted]{Value: UnlistedDeny}
	}
	return open.DecideHost(unsafeHost, port)
}
