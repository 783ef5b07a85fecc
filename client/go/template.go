package bloomsmith

import (
	"context"
	"unicode/utf8"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// A Template is what the names that start with a prefix become on their first add. Until then, a
// query of such a name answers no. Of several templates, the longest prefix counts.
type Template struct {
	// Prefix covers every name if it is empty.
	Prefix string
	// Spec is that of the filters that it creates.
	Spec Spec
	// Policy is that of the filters that it creates.
	Policy Policy
	// MaxFilters, unless zero, is the most filters that it may cover, however they were made.
	MaxFilters uint64
	// MaxTotalBytes, unless zero, is the most memory that they may take and reserve together.
	MaxTotalBytes uint64
}

// TemplateInfo describes a template and what it covers.
type TemplateInfo = pb.TemplateInfo

// SetTemplate gives a prefix a template, in place of any that it had. Filters that exist keep
// their spec and policy, and count against its bounds.
func (c *Client) SetTemplate(ctx context.Context, template Template) (*TemplateInfo, error) {
	if err := checkPrefix(template.Prefix); err != nil {
		return nil, err
	}
	request := &pb.SetTemplateRequest{Template: &pb.Template{
		Prefix: template.Prefix, Spec: template.Spec.toWire(), Policy: template.Policy.toWire(),
		MaxFilters: template.MaxFilters, MaxTotalBytes: template.MaxTotalBytes,
	}}
	reply, err := unary(ctx, c.majority.router, patient, request, pb.FilterServiceClient.SetTemplate)
	return reply.GetTemplate(), asError(err)
}

// ListTemplates describes the templates that may cover a name which starts with prefix, in order.
func (c *Client) ListTemplates(ctx context.Context, prefix string) ([]*TemplateInfo, error) {
	if err := checkPrefix(prefix); err != nil {
		return nil, err
	}
	r := c.session().router
	request := &pb.ListTemplatesRequest{Prefix: prefix, Consistency: r.level}
	reply, err := unary(ctx, r, short, request, pb.FilterServiceClient.ListTemplates)
	return reply.GetTemplates(), asError(err)
}

// DeleteTemplate deletes a template, and leaves its filters.
func (c *Client) DeleteTemplate(ctx context.Context, prefix string) error {
	if err := checkPrefix(prefix); err != nil {
		return err
	}
	request := &pb.DeleteTemplateRequest{Prefix: prefix}
	_, err := unary(ctx, c.majority.router, patient, request, pb.FilterServiceClient.DeleteTemplate)
	if err != nil && err.Kind == ErrFilterNotFound && err.Uncertain {
		// An earlier try may have deleted it.
		return nil
	}
	return asError(err)
}

// checkPrefix refuses text that is not UTF-8, which gRPC would report as a call in doubt.
func checkPrefix(prefix string) *Error {
	if utf8.ValidString(prefix) {
		return nil
	}
	return newError(ErrInvalidRequest, "the prefix %.220q is not printable ASCII", prefix)
}
